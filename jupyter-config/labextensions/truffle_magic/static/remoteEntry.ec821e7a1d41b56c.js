(() => {
let scope;
(window._JUPYTERLAB ??= {})["truffle_magic"] = {
  init(shared) { scope = shared; },
  async get() {
    const loaded = {}, module = {}, require = (name) => loaded[name];
    await Promise.all(["@jupyterlab/apputils","@jupyterlab/coreutils","@jupyterlab/notebook","@jupyterlab/rendermime","@jupyterlab/services","@jupyterlab/ui-components","@lumino/signaling","@lumino/widgets"].map(async (name) => {
      loaded[name] = (await Object.values(scope[name])[0].get())();
    }));
    "use strict";var j=Object.defineProperty;var he=Object.getOwnPropertyDescriptor;var ge=Object.getOwnPropertyNames;var me=Object.prototype.hasOwnProperty;var ye=(s,e)=>{for(var t in e)j(s,t,{get:e[t],enumerable:!0})},be=(s,e,t,o)=>{if(e&&typeof e=="object"||typeof e=="function")for(let n of ge(e))!me.call(s,n)&&n!==t&&j(s,n,{get:()=>e[n],enumerable:!(o=he(e,n))||o.enumerable});return s};var ve=s=>be(j({},"__esModule",{value:!0}),s);var Je={};ye(Je,{default:()=>Ue});module.exports=ve(Je);var S=require("@jupyterlab/apputils"),de=require("@jupyterlab/notebook"),ue=require("@jupyterlab/rendermime"),ce=require("@jupyterlab/ui-components");var U=require("@lumino/widgets");function f(s,e,...t){let o=document.createElement(s);return o.className=e,o.append(...t),o}var T="application/vnd.truffle.controls.v1+json",R="truffle_link";function g(s){return s.metadata?.[R]}function J(s){return{safe:!0,mimeTypes:[T],defaultRank:-100,createRenderer:()=>new _(s)}}var _=class extends U.Widget{constructor(t){super();this.find=t;this.button.title="Stop this cell and all that it started",this.input.autocomplete="off"}find;button=f("button","truffle-stop jp-mod-styled");prompt=f("span","jp-Stdin-prompt");input=f("input","jp-Stdin-input");box=f("label","truffle-question",this.prompt,this.input);renderModel(t){let{run:o,button:n,question:i}=t.data[T];return n?this.showButton(o,n):i&&this.showQuestion(o,i),Promise.resolve()}showButton(t,o){this.button.textContent=o.label,this.button.onclick=()=>this.find(t)?.stop(t,o),this.button.parentNode||this.node.replaceChildren(this.button)}showQuestion(t,{number:o,prompt:n,secret:i,waiting:r}){let{input:l}=this,d=i?"password":"text";l.type!==d&&(l.value=""),l.type=d,l.placeholder=n?"":"Type a line for the command",l.ariaLabel=n||l.placeholder,this.prompt.textContent=n,l.onkeydown=a=>{a.key!=="Enter"||a.isComposing||a.shiftKey||a.ctrlKey||(a.stopPropagation(),this.find(t)?.link?.ask({type:"answer",run:t,question:o,text:l.value}),l.value="")},this.box.parentNode||this.node.replaceChildren(this.box);let u=document.activeElement?.matches("input, textarea, [contenteditable=true]");r&&!u&&this.find(t)?.holdsKernel(t)&&requestAnimationFrame(()=>l.focus({preventScroll:!0}))}};var L=require("@lumino/signaling");function N(s){return[...s.cells].filter(e=>e.type==="code")}function y({outputs:s}){return Array.from({length:s.length},(e,t)=>g(s.get(t)))}function W(s,e,t){let o=N(s),n=o.find(r=>r.id===e.cell);if(n)return n.sharedModel.getSource().trim()||n.sharedModel.setSource(e.source),n.id;let i=o.filter(r=>!t.has(r.id)&&r.sharedModel.getSource()===e.source);return i[0]&&i.length===1&&!we(s)?i[0].id:(s.sharedModel.addCell({id:e.cell,cell_type:"code",source:e.source}),e.cell)}function we(s){return s.nbformat>4||s.nbformatMinor>=5}function B(s,e){let t=y(s).filter(o=>o?.run===e);return t.length>0&&t.every(o=>o?.role==="final")}function D(s,e,t){let o=e.ended&&e.holdsKernel,n=y(s).filter(i=>o||i?.run===e.id);return n.length===t.length&&t.every((i,r)=>P(n[r],i))}function P(s,e){let t=g(e);return!s||!t?s===t:s.slot===t.slot&&s.version>=t.version}function z(s,e,t,o){let n=y(s),i=n.flatMap((d,u)=>d?.run===e.id?[u]:[]),r=!n.some(d=>d?.request===e.request),l=r||e.ended&&e.holdsKernel||i.length===n.length;if(l&&(s.trusted=!0),!o&&!e.ended&&!r&&i.every((d,u)=>Ce(n[d],t[u])))t.forEach((d,u)=>{let a=i[u];a===void 0?s.outputs.add(d):P(n[a],d)||s.outputs.set(a,d)});else{let d=l?[]:s.outputs.toJSON().filter((u,a)=>!i.includes(a));d.splice(i[0]??d.length,0,...t),G(s,d)}}function Ce(s,e){return!!e&&s?.slot===g(e)?.slot}function A(s,e,t){let o=r=>!!r&&r.role!=="final"&&e(r.run);if(!y(s).some(o))return;let n=[],i=s.outputs.toJSON().flatMap(r=>{let l=g(r);if(!o(l))return[r];l.epitaph&&n.push({output_type:"display_data",data:{"text/plain":t??l.epitaph},metadata:{}});let d={[R]:{...l,role:"final"}};return l.role==="body"?[{...r,metadata:d}]:[]});G(s,[...i,...n])}function G(s,e){let t=y(s),o=(r,l)=>t[l]?.role===g(r)?.role&&!!t[l]&&P(t[l],r),n=e.findIndex((r,l)=>!o(r,l)),i=n<0?e.length:n;i===0&&s.outputs.clear(!1),s.sharedModel.updateOutputs(i,s.sharedModel.outputs.length,e.slice(i))}var $=require("@jupyterlab/apputils"),Q=require("@jupyterlab/coreutils"),k=require("@jupyterlab/services");var X="kernel_info_request",ke=750,E=Q.PageConfig.getOption("untracked_message_types").includes(X),C=class{constructor(e,t){this.kernel=e;this.isPython=t;this.usualInterrupt=e.interrupt.bind(e),e.interrupt=()=>this.interrupt()}kernel;isPython;lastError="";usualInterrupt;async ask(e){let{kernel:t}=this;if(t.isDisposed||t.status==="dead")return null;let o=t.status==="unknown"||!E,i={...k.KernelMessage.createMessage({msgType:X,channel:"shell",session:t.clientId,content:{},metadata:{truffle:{...e,protocol:1,restate:o}}}),channel:"control"},r=t.sendControlMessage(i,!0,!0),l=await new Promise(d=>{r.onReply=({content:u})=>d(u.truffle??{}),r.done.catch(()=>d(null))});return l?.error&&l.error!==this.lastError&&(this.lastError=l.error,$.Notification.warning(l.error,{autoClose:!1})),l}async askOrInterrupt(e,t){await this.askInTime(e)===void 0&&t()&&await this.usualInterrupt()}async interrupt(){let{kernel:e}=this;if(!(e.connectionStatus==="connected"&&this.isPython()?await this.askInTime({type:"ping"}):void 0)?.interrupts)return this.usualInterrupt();e.hasPendingInput=!1,await this.ask({type:"interrupt"})}async askInTime(e){let t=this.ask(e),o=()=>Promise.race([t,new Promise(i=>setTimeout(i,ke))]),n=Promise.all([this.serverAnswers(),o()]).then(async([i])=>{let r=await o();return i?r:null});return Promise.race([t,n])}async reconnectIfLost(){let e=()=>this.kernel.connectionStatus!=="connected"&&!this.kernel.isDisposed;e()&&await this.serverAnswers()&&e()&&await this.kernel.reconnect().catch(()=>{})}serverAnswers(){let{id:e,serverSettings:t}=this.kernel;return k.KernelAPI.getKernelModel(e,t).then(Boolean,()=>!1)}};var Y=1200,I=class{constructor(e,t,o){this.findCell=e;this.isShared=t;this.onSettled=o;this.giveWay()}findCell;isShared;onSettled;facts;request="";ending=!1;outdated=!0;slots=new Map;isOwn=!1;watched;painting=!1;quietAt=0;timer=0;get cell(){return this.facts&&this.findCell(this.facts.cell)}update(e){let t=g(e),o=t&&this.slots.get(t.slot);t&&!(o&&(g(o)?.version??0)>t.version)&&this.slots.set(t.slot,e)}take(e){if(this.facts?.ended)return;let t=[...this.slots.values()];this.slots.clear(),[...e.outputs,...t].forEach(o=>this.update(o)),this.facts=e,this.outdated=!1}show(){let{cell:e,facts:t}=this;if(clearTimeout(this.timer),!e||!t||this.ending&&!t.ended)return;this.watch(e);let o=t.ended?t.outputs:this.liveOutputs();if(!D(e,t,o)){let n=this.isOwn?0:this.quietAt-performance.now();if(n<=0&&(this.painting=!0,z(e,t,o,this.isShared),this.painting=!1),n>0||t.ended&&this.isShared){this.timer=window.setTimeout(()=>this.show(),n>0?n:Y);return}}t.holdsKernel&&!t.ended?e.executionState!=="running"&&(e.executionState="running"):(t.holdsKernel||e.executionState!=="running")&&(e.executionCount=t.count,e.executionState="idle"),t.ended&&this.onSettled()}dispose(){clearTimeout(this.timer),this.watch(void 0)}liveOutputs(){let e=[...this.slots.values()],t=(o,n)=>n>0&&g(o)?.role==="controls";return this.isShared?[...e.filter(t),...e.filter((o,n)=>!t(o,n))]:e}watch(e){e!==this.watched&&(this.watched?.outputs?.changed.disconnect(this.giveWay),e?.outputs.changed.connect(this.giveWay),this.watched=e)}giveWay=()=>{this.isShared&&!this.painting&&(this.quietAt=performance.now()+Y*(1+Math.random()/2))}};var Ie=1500,xe="This output was copied from a cell that was running.";function Me({header:s,content:e}){return s.msg_type!=="update_display_data"||!g(e)}var x=class{constructor(e){this.panel=e;Promise.all([e.context.ready,e.sessionContext.ready]).then(()=>this.start())}panel;link;ended=new L.Signal(this);runs=new Map;finished=new Set;seenLive=new Set;sent={};restoring=!0;listing;listAgain=!1;get mayHaveRuns(){return E&&this.isPython?!0:this.cells.some(e=>y(e).some(Boolean))}get isPython(){return["python",""].includes(this.panel.context.model.defaultKernelLanguage)}follows(e){return this.runs.has(e)}holdsKernel(e){let t=this.runs.get(e);return!!t?.facts?.holdsKernel&&!t.ending}stop(e,{kills:t}){this.link?.askOrInterrupt({type:"stop",run:e,kills:t},()=>this.holdsKernel(e))}start(){let{panel:e}=this;if(e.isDisposed)return;let{context:t,sessionContext:o}=e;o.kernelChanged.connect(this.connect,this),o.iopubMessage.connect(this.receive,this),o.connectionStatusChanged.connect(this.noteConnection,this),o.statusChanged.connect(this.noteStatus,this),t.saveState.connect(this.noteSave,this),t.model.cells.changed.connect(this.noteCells,this);let n=!1,i=setInterval(()=>{let r=this.runs.size>0&&this.link?.kernel.connectionStatus!=="connected";r&&n&&this.link?.reconnectIfLost(),n=r},Ie);e.disposed.connect(()=>{clearInterval(i);for(let r of this.runs.keys())this.finish(r);L.Signal.clearData(this)}),this.connect()}connect(){let e=this.panel.sessionContext.session?.kernel;e&&e===this.link?.kernel||((this.link||!e)&&this.forgetKernel(),this.link=e?new C(e,()=>this.isPython):void 0,e?.anyMessage.connect(this.noteSent,this),this.noteConnection())}noteConnection(){for(let e of this.runs.values())e.outdated=!0;this.listing=void 0,this.link?.kernel.connectionStatus==="connected"&&this.mayHaveRuns&&this.list()}noteStatus(e,t){["restarting","autorestarting","terminating","dead"].includes(t)&&this.forgetKernel()}forgetKernel(){for(let[e,t]of this.runs)t.facts?.holdsKernel&&t.cell&&(t.cell.executionState="idle"),this.finish(e);this.listing=void 0,this.buryTheDead()}noteSent(e,{msg:t,direction:o}){if(o!=="send"||t.header.msg_type!=="execute_request")return;let n=t.metadata.cellId;if(typeof n=="string"){this.sent[n]=t.header.msg_id;for(let[i,r]of this.runs)r.facts?.cell===n&&this.finish(i)}}noteSave(e,t){if(t==="completed"&&this.runs.size+this.finished.size){let o=[...this.finished];this.link?.ask({type:"saved",notebook:this.notebookId,finished:o})}}noteCells(){setTimeout(()=>{if(!(this.panel.isDisposed||this.restoring)){for(let e of this.runs.values())e.show();this.buryTheDead()}})}receive(e,t){let{content:o,header:n,parent_header:i}=t,r="msg_id"in i?i.msg_id:"",l=g(o);if(l&&n.msg_type.endsWith("display_data")){if(this.finished.has(l.run))return;let u=!this.runs.has(l.run),a=this.runs.get(l.run)??this.add(l.run);if(this.seenLive.add(l.run),l.protocol!==1){u&&this.list();return}a.request=r,a.isOwn="session"in i&&i.session===this.link?.kernel.clientId,u&&this.isShared&&this.link?.kernel.registerMessageHook(r,Me);let{data:c,metadata:p}=o;l.role==="final"?a.ending=!0:a.update({output_type:"display_data",data:c,metadata:p}),a.show(),(u||a.ending)&&this.list();return}let d=[...this.runs.values()].filter(u=>u.request===r);if(n.msg_type==="clear_output")for(let u of d)u.ending||=u.facts?.holdsKernel??!1;else n.msg_type==="status"&&"execution_state"in o?o.execution_state==="idle"&&d.length&&this.list():n.msg_type==="execute_input"&&this.runs.size&&"session"in i&&i.session!==this.link?.kernel.clientId&&this.list()}list(){if(this.listAgain=!!this.listing,this.listing)return;let e=this.listing=this.catchUp().finally(()=>{this.listing===e&&(this.listing=void 0,this.listAgain&&this.list())})}async catchUp(){let e=[...this.runs.keys()],t=await this.link?.ask({type:"list",notebook:this.notebookId,sent:this.sent});if(!t||t.error||this.panel.isDisposed)return;let o=t.runs??[];for(let r of e)o.some(l=>l.id===r)||this.finish(r);let n=new Set(o.map(r=>r.cell)),i=o.filter(r=>!this.finished.has(r.id));await Promise.all(i.map(r=>this.catchUpWith(r,n))),!this.panel.isDisposed&&(this.restoring=!1,this.buryTheDead())}async catchUpWith(e,t){let o=this.runs.get(e.id)??this.add(e.id);o.request=e.request,e.ended&&this.seenLive.delete(e.id)&&this.ended.emit(e),e.ended||this.seenLive.add(e.id);let n=this.findCell(e.cell),i=o.outdated&&o.facts;if(e.ended&&n&&B(n,e.id)&&!i&&!this.isShared)this.finish(e.id);else if(o.outdated||e.ended){let r=(await this.link?.ask({type:"fetch",run:e.id}))?.run;if(!r||this.runs.get(e.id)!==o)return;this.restoring&&r.restorable&&!this.isShared&&(r.cell=W(this.panel.context.model,r,t)),o.take({...r,cell:o.facts?.cell??r.cell}),o.show()}}add(e){let t=n=>this.findCell(n),o=new I(t,this.isShared,()=>this.finish(e));return this.runs.set(e,o),o}finish(e){this.runs.get(e)?.dispose(),this.runs.delete(e),this.finished.add(e)}buryTheDead(){for(let e of this.cells)A(e,t=>(this.runs.get(t)?.facts?.cell??e.id)!==e.id,xe),A(e,t=>!this.runs.has(t))}findCell(e){return this.cells.find(t=>t.id===e)}get cells(){return this.panel.isDisposed?[]:N(this.panel.context.model)}get isShared(){return!!this.panel.context.model.collaborative}get notebookId(){return this.panel.sessionContext.session?.id??""}};var Oe=/^\s*%%(shell|agent)(?=\s|$)/,Se={shell:"text/x-sh",agent:"text/x-ipythongfm"};function V(s){let e=new WeakSet,t=n=>{let i,r=()=>{if(n.isDisposed)return;let l=i;i=Se[Oe.exec(n.sharedModel.getSource())?.[1]??""],(i||l)&&(n.mimeType=i??s.codeMimetype)};e.add(n),n.sharedModel.changed.connect((l,d)=>d.sourceChange&&r()),n.mimeTypeChanged.connect(()=>queueMicrotask(r)),r()},o=()=>{for(let n of s.model?.cells??[])n.type==="code"&&!e.has(n)&&t(n)};s.model?.cells.changed.connect(()=>queueMicrotask(o)),o()}var oe=require("@jupyterlab/coreutils");var je=`
[\u2026]
`;function b(s){return s.type==="code"}function Z(s,{chosen:e,above:t,own:o}){let n=[...s.cells],i=n.findIndex(({id:a})=>a===o),r=n.slice(0,Math.max(i,0)).filter(b).reverse(),l=[...n.filter(({id:a})=>e.includes(a)),...r.slice(0,t)],d={chars:4e6},u=new Map(l.map(a=>[a,b(a)?Te(a,d):[]]));return n.map(a=>{let c=a.sharedModel.getSource(),p=Math.floor(1e6/n.length),h=u.has(a)?Math.max(p,5e5):p,m=b(a)?a.outputs.length:0;return{id:a.id,kind:a.type,source:c.slice(0,h),whole:c.length<=h,count:b(a)?a.executionCount:null,output_count:m,failed:b(a)&&m>0&&a.outputs.get(m-1).type==="error",outputs:u.get(a)??null}})}function Te({outputs:s},e){let t=(l,d)=>{let a=Array.isArray(l)&&!d.endsWith("json")?l.join(d==="traceback"?`
`:""):l,c=typeof a=="string",p=c&&!d.startsWith("image/")?Re(a):a,h=JSON.stringify(p??null).length;return h>e.chars?c?"":{}:(e.chars-=h,p)},o=l=>{let{data:d,text:u,traceback:a,evalue:c}=l,p=Object.entries(d??{}).map(([h,m])=>[h,t(m,h)]);return{...l,...d&&{data:Object.fromEntries(p)},...u&&{text:t(u,"text")},...c&&{evalue:t(c,"text")},...a&&{traceback:[t(a,"traceback")]}}},n=[...Array(s.length).keys()],i=n.splice(10,s.length-20),r=n.map(l=>o(s.get(l).toJSON()));if(i.length){let l=`[${i.length} more outputs]
`;r.splice(10,0,{output_type:"stream",name:"stdout",text:l})}return r}function Re(s){return s.length<=1e5?s:s.slice(0,1e5/2)+je+s.slice(-1e5/2)}var w="truffle_changes",_e=8e6;function te(s,e){let t=Ne(s,e);if("refused"in t)return t;if(e.mark??e.unmark){let i=s.getMetadata(w),r=(Array.isArray(i)?i:[]).filter(l=>l!==e.mark&&l!==e.unmark);e.mark&&r.push(e.mark),r.length?s.setMetadata(w,r):s.deleteMetadata(w)}let{back:o}=t;if(ee(o))return t;if(o?.action!=="insert")return{};let n={...o,cell:{...o.cell,outputs:[]}};return ee(n)?{back:n}:{}}function ee(s){return new Blob([JSON.stringify(s)]).size<=_e}function Ne(s,e){let{id:t}=e,o=[...s.cells],n=o.findIndex(l=>l.id===t),i=o[n];if(e.action==="insert"){if(i)return{refused:"present"};let l=o.findIndex(a=>a.id===e.after),d=l<0&&e.after!==null?o.length:l+1,u=s.sharedModel.insertCell(d,{...e.cell,id:t});return{back:{action:"delete",id:t,expect:u.getSource()}}}if(!i)return{refused:"missing"};if(i.sharedModel.getSource()!==e.expect)return{refused:"changed"};if(e.action==="show")return b(i)?Ae(i,e):{refused:"changed"};if(Pe(i,e.action))return{refused:"locked"};if(e.action==="replace")return i.sharedModel.setSource(e.source),{back:{action:"replace",id:t,expect:e.source,source:e.expect}};let r=i.toJSON();return s.sharedModel.deleteCell(n),{back:{action:"insert",id:t,after:o[n-1]?.id??null,cell:r}}}function Pe(s,e){let t=o=>s.getMetadata(o)===!1;return t("editable")||e==="delete"&&t("deletable")}function Ae(s,e){let{id:t,expect:o,expectCount:n,count:i}=e;if(n!==void 0&&s.executionCount!==n)return{refused:"run"};let{executionCount:r,trusted:l}=s,d={outputs:s.outputs.toJSON(),count:r,trusted:l};return s.outputs.clear(!1),s.trusted=e.trusted,s.sharedModel.updateOutputs(0,s.sharedModel.outputs.length,e.outputs),s.executionCount=i,{back:{action:"show",id:t,expect:o,expectCount:i,...d}}}var Ee="truffle_ring";function ne(s,e){let{panel:t}=s,{sessionContext:o}=t,n=a=>{let{model:c}=t.context;return a.action!=="read"?te(c,a):{path:q(t),open:e.filter(()=>!0).map(q),cells:Z(c,a),marks:c.getMetadata(w)??[]}},i=async a=>{let{link:c}=s,p=await c?.ask({type:"take",errand:a});if(!p?.errand)return;let h;try{h=n(p.errand)}catch(m){h={error:String(m)}}await c?.ask({type:"done",errand:a,answer:h})},r=(a,{header:c,content:p})=>{if(c.msg_type!==Ee||t.isDisposed)return;let{errand:h,pages:m}=p;m.includes(s.link?.kernel.clientId??"")&&i(h)},l=new WeakSet,d=()=>{let a=o.session?.kernel;if(!a||l.has(a))return;l.add(a);let c=a.requestExecute.bind(a);a.requestExecute=(p,h,m)=>{let pe=o.session?.id??"",fe={protocol:1,notebook:pe,path:q(t)};return c(p,h,{...m,truffle_page:fe})}},u=()=>{s.mayHaveRuns&&s.link?.ask({type:"leaving"})};d(),o.kernelChanged.connect(d),o.iopubMessage.connect(r),window.addEventListener("pagehide",u),t.disposed.connect(()=>{u(),window.removeEventListener("pagehide",u),o.kernelChanged.disconnect(d),o.iopubMessage.disconnect(r)})}function q({context:s}){return`${oe.PageConfig.getOption("serverRoot")}/${s.localPath}`}var se=require("@lumino/widgets");var ie=1e3,Le="No jobs. Start one with %%shell --bg. Kept jobs show here once the kernel has loaded truffle_magic.",O=class extends se.Widget{constructor(t,o){super();this.followers=t;this.goTo=o;this.id="truffle-jobs",this.title.caption="Jobs",this.node.append(f("h2","","Jobs"),this.empty)}followers;goTo;sections=new Map;empty=f("p","truffle-jobs-empty",Le);timer=0;onAfterShow(){this.refresh(),this.timer=window.setInterval(()=>document.hidden||this.refresh(),ie)}onBeforeHide(){clearInterval(this.timer)}refresh(){for(let[t,o]of this.sections)this.followers.has(t)||(o.node.remove(),this.sections.delete(t));for(let t of this.followers){let o=this.sections.get(t)??new K(t,this.goTo);this.sections.set(t,o),o.node.parentNode||this.node.append(o.node),o.refresh().then(()=>{this.empty.hidden=[...this.sections.values()].some(({node:n})=>!n.hidden)})}}},K=class{constructor(e,t){this.follower=e;this.goTo=t;this.node.hidden=!0}follower;goTo;heading=f("h3","");list=f("ul","");node=f("section","",this.heading,this.list);rows=new Map;askedAt=-1/0;async refresh(){if(performance.now()-this.askedAt<10*ie)return;this.askedAt=performance.now();let t=(await(this.follower.mayHaveRuns?this.follower.link:void 0)?.ask({type:"jobs"}))?.jobs??[];this.askedAt=-1/0,this.heading.textContent=this.follower.panel.title.label,this.node.hidden=!t.length;for(let[o,n]of this.rows)t.some(i=>i.name===o)||(n.node.remove(),this.rows.delete(o));t.forEach((o,n)=>{let i=this.rows.get(o.name)??new F(this.follower,this.goTo);this.rows.set(o.name,i),i.show(o);let r=this.list.children[n]??null;r!==i.node&&this.list.insertBefore(i.node,r)})}},F=class{constructor(e,t){this.follower=e;this.goTo=t}follower;goTo;title=f("button","truffle-job-title");facts=f("div","truffle-job-facts");lastLine=f("div","truffle-job-line");stop=f("button","jp-mod-styled");log=f("button","jp-mod-styled","Log");node=f("li","",this.title,this.facts,this.lastLine,this.stop,this.log);show({name:e,title:t,facts:o,lastLine:n,look:i,button:r,cell:l}){let{follower:d}=this;this.node.className=`truffle-job truffle-job-${i}`,M(this.title,`${e}  ${t}`),M(this.facts,o),M(this.lastLine,n),M(this.stop,r?.label??""),this.stop.hidden=!r,this.title.title=l?"Go to its cell":"Open its log",this.title.onclick=()=>l?this.goTo(d,l):void this.openLog(e),this.log.onclick=()=>{this.openLog(e)},this.stop.onclick=()=>{d.link?.ask({type:"stopJob",job:e,kills:!!r?.kills})}}async openLog(e){let t=(await this.follower.link?.ask({type:"log",job:e}))?.log;if(t===void 0)return;let o=URL.createObjectURL(new Blob([t],{type:"text/plain;charset=utf-8"}));window.open(o),setTimeout(()=>URL.revokeObjectURL(o),6e4)}};function M(s,e){s.textContent!==e&&(s.textContent=e)}var H=".truffle-tail";function re(s){let e=new WeakMap,t=n=>n.scrollHeight-n.clientHeight,o=({target:n})=>{if(!(n instanceof Element)||!n.matches(H))return;let i=n.closest(".jp-OutputArea-child");if(!i||i.querySelectorAll(H).length>1||(e.get(i)?.disconnect(),e.delete(i),n.scrollTop>-2))return;let r=t(n)+n.scrollTop,l=new MutationObserver(()=>{let d=i.querySelector(H);d&&(d.scrollTop=r-t(d))});l.observe(i,{childList:!0,subtree:!0}),e.set(i,l)};s.addEventListener("scroll",o,{capture:!0,passive:!0})}var le=`.jp-OutputArea button.truffle-stop.jp-mod-styled,
.truffle-job button.jp-mod-styled {
  height: 28px;
  line-height: 28px;
  letter-spacing: normal;
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
  cursor: pointer;
}

.jp-OutputArea button.truffle-stop:focus-visible,
.truffle-job button:focus-visible {
  outline: 2px solid var(--jp-brand-color1);
}

/* The question belongs below the output, wherever its slot is. */
.jp-OutputArea:has(.truffle-question) {
  display: flex;
  flex-direction: column;
}

.jp-OutputArea-child:has(.truffle-question) {
  order: 1;
}

.truffle-question {
  display: flex;
  align-items: baseline;
  padding: 4px 0;
  white-space: pre-wrap;
}

.truffle-question input {
  flex: 1;
  box-shadow: 0 0 0 1px var(--jp-border-color1);
}

.truffle-question input::placeholder {
  opacity: 1;
}

/* The page that ran the cell may have been asked in JupyterLab's own way as well. */
.jp-OutputArea:has(.jp-Stdin) .truffle-question {
  display: none;
}

#truffle-jobs {
  min-width: var(--jp-sidebar-min-width, 250px);
  overflow-y: auto;
  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

#truffle-jobs :is(h2, h3, .truffle-jobs-empty) {
  margin: 0;
  padding: 8px 12px;
  font-size: inherit;
}

#truffle-jobs h2 {
  font-size: var(--jp-ui-font-size0);
  letter-spacing: 1px;
  text-transform: uppercase;
  border-bottom: 1px solid var(--jp-border-color2);
}

#truffle-jobs ul {
  margin: 0;
  padding: 0;
  list-style: none;
}

#truffle-jobs [hidden] {
  display: none;
}

.truffle-job {
  padding: 6px 12px 8px 9px;
  border-top: 1px solid var(--jp-border-color2);
  border-left: 3px solid var(--jp-border-color1);
}

.truffle-job-running {
  border-left-color: var(--jp-brand-color1);
}

.truffle-job-failed {
  border-left-color: var(--jp-error-color1);
}

.truffle-job-title,
.truffle-job-line {
  display: block;
  width: 100%;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: pre;
  font-family: var(--jp-code-font-family);
}

.truffle-job-title {
  padding: 0;
  border: 0;
  background: none;
  color: var(--jp-content-link-color);
  text-align: left;
  cursor: pointer;
}

.truffle-job-facts {
  margin: 2px 0;
  color: var(--jp-ui-font-color2);
}

.truffle-job-failed .truffle-job-facts {
  color: var(--jp-error-color1);
}

.truffle-job button.jp-mod-styled {
  margin: 4px 6px 0 0;
}
`;var ae="truffle:show-jobs";function Ke(s,e,t,o){let n=new Set,i=J(u=>[...n].find(a=>a.follows(u)));document.head.append(f("style","",le)),t.addFactory(i);let r=({panel:u},a)=>{if(u.isDisposed)return;s.shell.activateById(u.id);let c=u.content.widgets.findIndex(({model:p})=>p.id===a);c<0||(u.content.activeCellIndex=c,u.content.scrollToItem(c))},l=u=>{let a=new x(u);n.add(a),u.disposed.connect(()=>n.delete(a)),u.content.rendermime.addFactory(i),a.ended.connect((c,p)=>Fe(a,p,r)),ne(a,e),V(u.content),re(u.content.node)};e.forEach(l),e.widgetAdded.connect((u,a)=>l(a));let d=new O(n,r);d.title.icon=ce.terminalIcon,s.shell.add(d,"right",{rank:900}),s.commands.addCommand(ae,{label:"Show Jobs",execute:()=>s.shell.activateById(d.id)}),o?.addItem({command:ae,category:"Truffle Magic"})}function Fe(s,{notice:e,cell:t},o){let{panel:n}=s,i=n.content.widgets.find(({model:c})=>c.id===t)?.node,[r,l]=[i?.getBoundingClientRect(),n.node.getBoundingClientRect()],d=n.isVisible&&!!r&&r.bottom>l.top&&r.top<l.bottom;if(!e||d&&document.hasFocus())return;let u=`${n.title.label}: ${e}`,a=[{label:"Show",callback:()=>o(s,t)}];S.Notification.info(u,{autoClose:!1,actions:a}),!document.hasFocus()&&window.Notification?.permission==="granted"&&new window.Notification(u)}var He={id:"truffle_magic:companion",description:"Keeps Truffle Magic's cells live through a reload, and lists their jobs.",autoStart:!0,requires:[de.INotebookTracker,ue.IRenderMimeRegistry],optional:[S.ICommandPalette],activate:Ke},Ue=He;

    return () => module.exports;
  },
};
})();
